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
      - { section: Guides, contents: 09_guides/* }
      - { section: 1. The method, contents: 01_method/* }
      - { section: 2. Answers, contents: 02_answers/* }
      - { section: 3. Files, contents: 03_files/* }
      - { section: 4. Models, contents: 04_models/* }
      - { section: 5. ROSCOE, contents: 05_roscoe/* }
      - { section: 6. Analysis, contents: 06_analysis/* }
      - { section: 7. The paper, contents: 07_paper/* }
      - { section: 8. The interface, contents: 08_interface/* }

metadata-files: [nbdev.yml]
