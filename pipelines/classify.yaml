# Pipeline 2 in Beam YAML, which needs `pip install 'apache-beam[yaml]'`:
#   python -m apache_beam.yaml.main --runner FnApiRunner --yaml_pipeline_file pipelines/classify.yaml
pipeline:
  type: chain
  transforms:
    - type: ReadFromCsv
      config:
        path: data/penguins.csv
    - type: PyTransform
      config:
        constructor: beam_nb.Classify
        kwargs:
          model: penguins.nb
          as_rows: true
    - type: WriteToJson
      config:
        path: predictions.json
