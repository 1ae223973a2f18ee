project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap

website:
  search: true
  page-navigation: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 2
    contents:
      - index.ipynb
      - section: The course
        contents:
          - course/01_votes_and_checks.ipynb
          - course/02_the_same_answer.ipynb
          - course/03_evidence.ipynb
          - course/04_when_to_stop.ipynb
          - course/05_a_limit_on_errors.ipynb
          - course/06_cascades.ipynb
      - { section: Guides, contents: guides/* }
      - section: Reference
        contents:
          - api.ipynb
          - 11_cli/01_command_line.ipynb
          - 04_files/03_pool.ipynb
          - 02_answers/14_kinds.ipynb
      - section: The source
        contents:
          - { section: 1. The method, contents: 01_method/* }
          - { section: 2. Answers, contents: 02_answers/* }
          - { section: 3. Learning, contents: 03_learning/* }
          - { section: 4. Files, contents: 04_files/* }
          - { section: 5. Models, contents: 05_models/* }
          - { section: 6. ROSCOE, contents: 06_roscoe/* }
          - { section: 7. Analysis, contents: 07_analysis/* }
          - { section: 8. The report, contents: 08_report/* }
          - { section: 9. The paper, contents: 09_paper/* }
          - { section: 10. Commands, contents: 10_commands/* }
          - { section: 11. The command line, contents: 11_cli/* }
          - { section: 12. The proxy, contents: 12_proxy/* }

metadata-files: [nbdev.yml]
