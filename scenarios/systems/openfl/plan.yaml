# An OpenFL plan. prepare.py fills in the values that start with a dollar sign.
aggregator:
  defaults: plan/defaults/aggregator.yaml
  settings: {rounds_to_train: $rounds, log_memory_usage: true}
collaborator:
  defaults: plan/defaults/collaborator.yaml
  settings: {log_memory_usage: true, use_delta_updates: false}
data_loader:
  template: federation.Data
task_runner:
  template: federation.$runner
network:
  defaults: plan/defaults/network.yaml
  settings: {agg_addr: $address, agg_port: $port, use_tls: false, require_client_auth: false}
assigner:
  template: openfl.component.RandomGroupedAssigner
  settings:
    task_groups: [{name: learning, percentage: 1.0, tasks: [validate, train]}]
tasks:
  validate: {function: validate, kwargs: {}}
  train: {function: train, kwargs: {}}
