global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: oddflow
    authorization:
      credentials_file: /secrets/oddflow/token
    file_sd_configs:
      - files: [targets.yml]
