"""The advice is sound, its commands run what was tested, and the page agrees with itself."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import measured
from fake_server import serving, sums
from scipy.stats import binom, norm

from answer_calib import InputError, compare, run, write_pool
from answer_calib.analysis.recommendation import could_lose
from answer_calib.analysis.simulation import simulate_pool
from answer_calib.analysis.statistics import non_inferiority, score_interval
from answer_calib.commands.compare import show
from answer_calib.report.next_steps import policy_commands

FIXTURES = Path(__file__).parent / "fixtures"

# The test


def counts(losses, wins, n):
    return np.repeat([-1, 1, 0], [losses, wins, n - losses - wins])


@pytest.mark.parametrize(("losses", "wins"), [(0, 0), (1, 0), (0, 3), (7, 9), (20, 30)])
def test_right_or_wrong_answers_get_tangos_test(losses, wins):
    n, margin = 200, 0.05
    b = -losses - wins + margin * (2 * n - losses + wins)
    won = (np.sqrt(b**2 + 8 * n * wins * margin * (1 - margin)) - b) / (4 * n)
    z = (wins - losses + n * margin - 0.5) / np.sqrt(n * (2 * won + margin * (1 - margin)))
    assert non_inferiority(counts(losses, wins, n), 5) == pytest.approx(norm.sf(z), rel=1e-5)


@pytest.mark.parametrize(("n", "margin"), [(5, 10), (30, 2), (30, 5), (45, 10)])
def test_the_exact_chance_of_passing_at_the_margin_is_at_most_the_level(n, margin):
    tallies = [(lost, won) for lost in range(n + 1) for won in range(n - lost + 1)]
    passing = [t for t in tallies if non_inferiority(counts(*t, n), margin) <= 0.05]
    lost, won = np.array(passing).T
    for win in (0, 0.01, 0.1, 0.4):
        loss = win + margin / 100
        assert binom.pmf(lost, n, loss) @ binom.pmf(won, n - lost, win / (1 - loss)) <= 0.05


@pytest.mark.parametrize(("usual", "rare"), [(0.05, -1), (0, -0.5), (-0.1, 1)])
def test_means_over_orders_are_tested_at_the_level_too(usual, rare):
    n, chance = 150, (-0.02 - usual) / (rare - usual)
    gains = (np.repeat([rare, usual], [k, n - k]) for k in range(n + 1))
    passes = [non_inferiority(gain, 2) <= 0.05 for gain in gains]
    assert binom.pmf(range(n + 1), n, chance) @ passes <= 0.05


@pytest.mark.parametrize("gain", [counts(1, 9, 100), counts(0, 0, 30), [0.3] * 8 + [-0.5, 1]])
def test_an_interval_holds_what_the_test_cannot_rule_out(gain):
    _, low, high = score_interval(gain := pd.Series(gain))
    assert non_inferiority(gain, -low) <= 0.025 < non_inferiority(gain, -low - 0.1)
    assert non_inferiority(-gain, high) <= 0.025 < non_inferiority(-gain, high - 0.1)


def share_with_a_saving(n, loss, trials=60):
    """Twenty policies lose `loss` to the best of two methods, of which either may score higher."""
    rng, curves, found = np.random.default_rng(0), np.arange(20).reshape(5, 4).tolist(), 0
    for _ in range(trials):
        right = rng.random((n, 22)) >= np.array([0, loss / 2, *[loss] * 20]) / 100 + 0.01
        losses = could_lose(pd.DataFrame(right[:, :2]), pd.DataFrame(right[:, 2:]), curves)
        found += min(losses.values()) <= 5
    return found / trials


@pytest.mark.parametrize("n", [30, 200, 1000])
def test_many_policies_just_beyond_the_margin_are_seldom_recommended(n):
    assert share_with_a_saving(n, loss=5.05) <= 0.05


def test_a_real_saving_is_found():
    assert share_with_a_saving(400, loss=1, trials=40) >= 0.9


def test_a_policy_must_keep_up_with_a_method_that_did_not_score_highest():
    methods = pd.DataFrame({"top": [1] * 501 + [0] * 499, "other": [0] * 500 + [1] * 500})
    copy = methods[["top"]]
    assert could_lose(copy, copy, [["top"]])["top"] < 2
    assert could_lose(methods, copy, [["top"]])["top"] > 2


# The advice


def alike(answers, count, **path):
    """`count` questions with these answers, of which 1 is right, and one with no right path."""
    paths = [{"answer": answer, **path} for answer in answers]
    return [{"gold": "1", "paths": paths}] * count + [{"gold": "0", "paths": paths}]


def advice_of(made):
    """The recommendation, as the page words it."""
    return made.text.partition("Recommendation")[2].partition("How the file was read")[0]


def test_agreement_on_few_questions_is_no_proof_but_a_wider_margin_may_be_met(report):
    said = advice_of(report(pool := alike("111", 80)))
    assert "The decision The safe default is plain voting" in said
    loss, margin = re.search(r"“vote@1”.* up to ([\d.]+) points.* margin=(\d+)", said).groups()
    said = advice_of(report(pool, margin=int(margin)))
    assert "The decision Use the policy “vote@1”" in said and f"at most {loss} points" in said
    assert said.index("vote@1 keeps the most common answer") < said.index("“vote@1”")


def test_copies_of_a_question_prove_no_saving():
    pool = [record | {"id": n % 19} for n, record in enumerate(alike("11", 400))]
    assert measured(pool).advice.policy is None


@pytest.mark.parametrize(
    ("known", "cost"),
    [
        ({}, "one call a question, where"),
        ({"tokens": 700}, "(700 tokens), where"),
        ({"tokens": 700, "cost": 0.002}, "$2,000 a million questions (one call each), where"),
    ],
)
def test_cost_is_counted_in_the_best_unit_that_is_known(known, cost):
    assert cost in measured(alike("111", 15, **known), margin=50).advice.text


@pytest.mark.parametrize("margin", [0, -1, 100, float("nan"), "2", True])
def test_a_bad_margin_is_refused(tmp_path, margin):
    with pytest.raises(InputError, match="margin= is in points"):
        compare(alike("1", 1), tmp_path, margin=margin)


def test_a_popular_wrong_answer_makes_voting_worse_than_one_path():
    known = measured(alike("221", 49)).advice.known
    assert known[0].startswith("Voting does worse than one path. Voting scored 0.0%")


@pytest.mark.parametrize("count", [4, 9, 18])
def test_a_finding_is_known_just_when_its_interval_leaves_out_zero(count):
    advice = measured(alike("11123", count)).advice
    (finding,) = (text for text in advice.known + advice.open if "one path" in text)
    low = float(re.search(r"interval (\S+) to", finding)[1])
    assert (finding in advice.known) == (low > 0) == (count == 18)


def test_checks_that_help_are_said_to(report):
    paths = [{"answer": a, "verified": 3 * (a == "1"), "checks": 3} for a in "221"]
    record = {"paths": paths, "provenance": {"model": "m"}}
    made = report([record | {"gold": gold} for gold in "1" * 18 + "3"])
    assert "The checks help" in made.text and "--policy full --paths 3" in made.commands[0]


@pytest.fixture(scope="module")
def sampled():
    """A comparison of one model's checked paths, with a signal and a plain baseline."""
    pool = [
        dict(q)
        | {"paths": [dict(p) | {"signals": {"logprob": -n % 3}} for n, p in enumerate(q.paths)]}
        | {"single_paths": {"cot": "So 1."}}
        for q in simulate_pool(24, paths=4)
    ]
    return measured(pool)


def test_one_name_has_one_figure(sampled):
    tables, keys = sampled.tables, {"comparison": "method", "budget": "policy", "frontier": "name"}
    votes = tables["scaling"].query("method == 'vote'")
    figures = [tables[name].set_index(key).accuracy for name, key in keys.items()]
    figures.append(votes.accuracy.set_axis([f"vote@{k}" for k in votes.k]))
    named = pd.concat(figures).rename({"self-consistency": "vote", "vote@4": "vote"})
    assert named.round(6).groupby(level=0).nunique().max() == 1
    assert len(named["vote"]) == 4 and len(named["vote@3"]) == len(named["unified"]) == 3


def test_each_name_is_defined_before_it_is_used(sampled, tmp_path, undrawn):
    (tmp_path / "saved.json").write_text(sampled.model_dump_json())
    page = show(tmp_path / "saved.json").body
    uses = [*re.finditer(r"“(.*?)”", page), *re.finditer(r"<tr>\s*<td>([\w:@().-]+)</td>", page)]
    assert {"cot", "fitted:0.0005", "best-of-n(logprob)"} <= {use[1] for use in uses}
    for use in uses:
        kind = re.split("[:@(]", use[1])[0]
        assert re.search(rf"<li><b>{kind}([:@(].*?)?</b> \w", page[: use.start()]), use[1]
    assert page.index("The grey band is") < page.index('alt="frontier"')


@pytest.mark.parametrize(
    ("pool", "top"),
    [
        (alike("122", 3), "method, “first”, is not shown to beat plain voting. It scored 75.0%"),
        (alike("1", 3), "No method that uses all the paths scored more than plain voting"),
        (
            [r | {"single_paths": {"cot": "So 1."}} for r in alike("22", 3)[:3] + alike("1", 1)],
            "method, “cot”",
        ),
    ],
)
def test_the_most_accurate_is_the_top_of_the_table(pool, top):
    advice = measured(pool).advice
    assert top in " ".join(advice.known + advice.open)


# The commands


def test_another_tools_log_gets_no_prompt_of_ours(report):
    log = [{"question": f"Dose {n}?", "gold": "1", "responses": [*"112"]} for n in range(3)]
    runs = [
        line for block in report(log).commands for line in block.splitlines() if " run " in line
    ]
    assert runs and all("--prompt as_given" in line for line in runs)


def test_a_command_keeps_the_pools_settings_and_kind_of_answer(report):
    made = {"prompt": "Solve: {question}", "temperature": 0.3, "top_p": 0.9, "max_tokens": 300}
    paths = ['{"label": "a", "why": "x"}', '{"label": "a", "why": "y"}', '{"label": "b"}']
    pool = [
        {"gold": gold, "paths": paths, "provenance": made | {"answers": "json:label"}}
        for gold in "aab"
    ]
    (command,) = (block for block in report(pool).commands if " run " in block)
    assert "--prompt as_given --temperature 0.3 --max-tokens 300" in command
    assert """--extra-body '{"top_p": 0.9}'""" in command
    assert command.count("--answers json:label") == 2


def test_run_is_not_offered_for_a_vote_of_several_models(report):
    paths = [{"answer": a, "model": model} for a, model in zip("112", "xyz", strict=True)]
    made = report([{"gold": "1", "paths": paths}] * 3)
    assert made.commands[0].startswith("# several models answered")


def pasted(cli, commands, **words):
    """Run each line as a shell would, and return the last one's output."""
    for line in commands.splitlines():
        result = cli(*(words.get(word, word) for word in shlex.split(line)[1:]))
        assert result.code == 0, result.err
    return result.out


def test_the_printed_commands_send_what_made_the_pool(cli, tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    Path("q.jsonl").write_text("\n".join(map(json.dumps, sums(20))))
    options = {"system": "Be brief.", "temperature": 0.9, "max_tokens": 77, "alpha": 0.4}
    words = {"QUESTIONS": "q.jsonl", "MODEL": "m", "SYSTEM": "Be brief."}
    with serving() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        made = {"reasoning_effort": "low", "paths": 4, "policy": "full", "baseline": False}
        run("q.jsonl", model="m", out="pool.jsonl", **options, **made)
        comparison, before = measured("pool.jsonl"), len(server.bodies)
        points = comparison.tables["frontier"]
        for name in ["vote@3", "lazy", points.query("policy == 'fitted'").name.iloc[0]]:
            commands = policy_commands(comparison, name, ".")
            live = pasted(cli, commands, **words)
            replayed = pasted(cli, commands.splitlines()[-1], **{"new_pool.jsonl": "pool.jsonl"})
            assert live == replayed and len(live.splitlines()) == 20
            if name == "lazy":
                calls = [json.loads(line)["calls"] for line in live.splitlines()]
                assert np.mean(calls) == pytest.approx(points.set_index("name").calls[name])

    def sent(bodies):
        sampled = (body for body in bodies if body["messages"][0]["role"] == "system")
        return {json.dumps(body | {"n": 0, "seed": 0}, sort_keys=True) for body in sampled}

    assert sent(server.bodies[before:]) == sent(server.bodies[:before]) != set()


def test_a_policy_replayed_without_verdicts_is_run_without_them():
    commands = policy_commands(measured(alike("112", 3)), "lead:2", "out")
    assert commands.count("--policy lead:2 --paths 3 --alpha 1") == 2


def with_evidence(evidence):
    """A pool on which `evidence`, given whether a path is right, beats the vote."""
    paths = [{"answer": answer, **evidence(answer == "1")} for answer in "221"]
    return [{"gold": gold, "paths": paths} for gold in "1" * 18 + "3"]


@pytest.mark.parametrize(
    ("evidence", "name"),
    [
        (lambda right: {"signals": {"my\nreward": 0.2 + 0.7 * right}}, r"'my\nreward'"),
        (lambda right: {"score": 0.2 + 0.7 * right}, "'score'"),
    ],
)
def test_run_is_not_offered_for_evidence_that_it_cannot_record(report, evidence, name):
    why, command = report(with_evidence(evidence)).commands[0].split("\n", 1)
    assert why.startswith(f"# run does not record {name}")
    assert command.startswith("answer-calib calibrate NEW_POOL --method")


def test_run_records_the_log_probabilities_that_the_advice_reads(report, sampled):
    made = report(with_evidence(lambda right: {"signals": {"logprob": right - 2.0}}))
    recording, choosing = made.commands[0].splitlines()
    assert "--logprobs" in recording and "--signal logprob" in choosing
    assert "--logprobs" in policy_commands(sampled, "fitted:0.01", "out")
    assert "--logprobs" not in policy_commands(sampled, "lead:2", "out")


# The page


def changed(questions, **path):
    paths = ([dict(p) | path for p in question.paths] for question in questions)
    return [dict(q) | {"paths": each} for q, each in zip(questions, paths, strict=True)]


POOLS = {
    "no gold": [q.model_copy(update={"gold": None}) for q in simulate_pool(4, paths=3)],
    "no verdicts or tokens": changed(
        simulate_pool(3, paths=3), verified=None, checks=None, tokens=None
    ),
    "one path": simulate_pool(21, paths=1),
    "cut short": [dict(q) | {"cut_short_by": "lead"} for q in simulate_pool(5, paths=3)],
    "no answers": [{"gold": 1, "paths": ["I cannot tell."]}, {"gold": 1, "paths": []}],
}


@pytest.mark.parametrize("name", POOLS)
def test_no_section_is_empty(report, name):
    made = report(POOLS[name])
    assert not re.search(r"\b(nan|None|inf)\b|</h2>\s*<h2>|<(ul|tbody)>\s*</\2>", made.html)
    assert made.text.endswith("questions.") or "<details>" in made.html


def test_a_pool_of_bare_votes_shows_nothing_that_it_lacks(report):
    text = report([r | {"cut_short_by": "vote"} for r in alike("111", 3)]).text
    assert "Votes against checks" not in text
    assert "How a path ends" not in text and "cut this pool short" not in text
    assert "it checks nothing" in text and "The safest is “vote@1”" in text


def test_the_page_rounds_as_the_csv_does_and_shows_each_method_once(report):
    paths = [{"answer": a, "signals": {"x": n, "y": -n}} for n, a in enumerate("12")]
    made = report([{"gold": "12"[n >= 23], "paths": paths, "id": n % 9} for n in range(80)])
    assert re.search(r"<td>first</td>\s*<td>28.8</td>", made.html)
    methods = made.html.split("<h2>The methods")[1].split("<h2>")[0]
    names = re.findall(r"<tr>\s*<td>(.*?)</td>", methods)
    assert (len(names), len(made.comparison)) == (5, 8) and "best-of-n(x)" in names


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "No such file"), ("{", "cannot be read"), ('{"format_version": 4}', "format_version")],
)
def test_a_damaged_comparison_is_named(tmp_path, text, cause):
    if text:
        (tmp_path / "saved.json").write_text(text)
    with pytest.raises(InputError, match=f"saved.json: .*{cause}"):
        show(tmp_path / "saved.json")


@pytest.mark.parametrize("name", ["comparison_v1", "comparison_v2", "pools_v1"])
def test_what_an_earlier_release_saved_opens_with_its_tables(name, undrawn):
    saved, shown = (
        json.loads((FIXTURES / f"{name}.json").read_text()),
        show(FIXTURES / f"{name}.json"),
    )
    assert json.loads(shown.it.model_dump_json())["tables"] == saved["tables"]
    assert "<table" in shown.body and "<img" in shown.body
    assert not re.search(r"\b(nan|None|inf)\b", shown.body)


def test_the_fit_commands_on_the_page_run(report, cli, tmp_path):
    write_pool(simulate_pool(40, paths=3), file := tmp_path / "my pool.jsonl")
    made = report(file)
    commands = [block for block in made.commands if " fit " in block and "\n" not in block]
    assert "--price" in commands[0] and "--max-error" in commands[-1]
    for command in (commands[0], commands[-1]):
        pasted(cli, command)
        replayed = cli("calibrate", file, "--policy", made.out / "policy.json")
        assert len(replayed.out.splitlines()) == 40
