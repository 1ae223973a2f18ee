# conda env create -f environment.yml && conda activate answer_calib && jupyter lab nbs
name: answer_calib
channels:
  - conda-forge
dependencies:
  - python=3.11
  - jupyterlab
  - papermill
  - openai
  - pytorch-cpu
  - transformers
  - sentence-transformers
  - seaborn
  - pandas
  - quarto
  - pip
  - pip:
      - nbdev==3.3.26
      - -e .[openai,local,roscoe,latex]
