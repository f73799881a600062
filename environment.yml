# conda env create -f environment.yml && conda activate condsum
# The ranges are those of pyproject.toml; a test keeps the two equal.
name: condsum
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - accelerate>=1.12,<2
  - anywidget>=0.9,<1
  - beautifulsoup4>=4.13,<5
  - datasets>=4.4,<6
  - filelock>=3.20,<5
  - huggingface_hub>=1
  - ipykernel>=7,<8
  - ipywidgets>=8.1,<9
  - jinja2>=3.1,<4
  - jupyter_client>=8.6,<9
  - jupyterlab>=4.4,<5
  - mistune>=3.1,<4
  - nbclient>=0.10,<1
  - nbconvert>=7.16,<8
  - nbformat>=5.10,<6
  - nltk>=3.9,<4
  - numpy>=2,<3
  - openpyxl>=3.1,<4
  - pandas>=2.3,<4
  - papermill>=2.6,<3
  - plotly>=6.3,<8
  - pyarrow>=21
  - pydantic>=2.11,<3
  - pygments>=2.19,<3
  - pytorch>=2.11,<3
  - pyyaml>=6,<7
  - pyzmq>=26
  - rouge-score>=0.1.2,<0.2
  - sacrebleu>=2.5,<3
  - safetensors>=0.6,<1
  - scikit-learn>=1.6,<2
  - scipy>=1.15,<2
  - tokenizers>=0.22
  - traitlets>=5.14,<6
  - transformers>=5.17,<6
  - pip
  - pip: # what conda-forge lacks, or has only in an older release
      - bert-score>=0.3.13,<0.4
      - latex2mathml>=3.78,<4
      - rouge-score-rs>=0.2.1,<0.3
      - --editable .
