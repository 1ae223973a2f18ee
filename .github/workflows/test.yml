name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          path: answer_calib
      - name: Fetch the authors' release
        uses: actions/checkout@v4
        with:
          repository: 231sm/Eval_Multi-Step_Reasoning
          ref: 5d77ac01093d2fd4e29c1166dab0044f4dfa4073
          path: release
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models
      - run: make test
        working-directory: answer_calib
        env:
          ANSWER_CALIB_RELEASE: ${{ github.workspace }}/release
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
