# micromamba create -f environment.yml, then: micromamba run -n verifier-ledger verifier-ledger build
name: verifier-ledger
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .
