apiVersion: 1
providers:
  - {name: Shelfwise, type: file, options: {path: /etc/grafana/dashboards}}
