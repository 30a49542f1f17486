# Pipeline 2 in Beam YAML, which needs `pip install 'apache-beam[yaml]'`:
#   python -m apache_beam.yaml.main --runner FnApiRunner --yaml_pipeline_file pipelines/classify.yaml
providers:
  - type: python
    config: {}
    transforms:
      ReadRows: beam_nb.ReadRows
      Classify: beam_nb.Classify

pipeline:
  transforms:
    - type: ReadRows
      config:
        files: data/penguins.csv
    - type: Classify
      input: ReadRows
      config:
        model: penguins.nb
        as_rows: true
        keep: [island]
        error_handling:
          output: errors
          threshold: 0.05
    - type: WriteToJson
      name: WritePredictions
      input: Classify
      config:
        path: predictions.json
    - type: WriteToJson
      name: WriteErrors
      input: Classify.errors
      config:
        path: errors.json
