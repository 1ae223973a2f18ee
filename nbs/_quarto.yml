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
    collapse-level: 1
    contents:
      - index.ipynb
      - { section: Guides, contents: guides/* }
      - api.ipynb
      - { section: 1. The method, contents: 01_method/* }
      - { section: 2. Answers, contents: 02_answers/* }
      - { section: 3. Files, contents: 03_files/* }
      - { section: 4. Models, contents: 04_models/* }
      - { section: 5. ROSCOE, contents: 05_roscoe/* }
      - { section: 6. Analysis, contents: 06_analysis/* }
      - { section: 7. The report, contents: 07_report/* }
      - { section: 8. The paper, contents: 08_paper/* }
      - { section: 9. Commands, contents: 09_commands/* }
      - { section: 10. The command line, contents: 10_cli/* }
      - released.ipynb

metadata-files: [nbdev.yml]
