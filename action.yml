name: Memory growth test
description: Runs a memory-growth scenario, with job summary, artifact, history and mail.

inputs:
  scenario:
    description: The scenario file.
    required: true
  set:
    description: Vars to override, one VAR=VALUE a line.
    default: ""
  only:
    description: Patterns of the workloads to run, one a line.
    default: ""
  strict:
    description: Whether an inconclusive verdict fails the job.
    default: "false"
  diagnose:
    description: Whether to run each failed workload again under a profiler.
    default: "false"
  email:
    description: Whether to mail the summary. With auto, it is mailed when HARNESS_SMTP_URL is set.
    default: auto
  upload:
    description: A store to copy the run's folder into, such as s3://bucket/runs.
    default: ""
  history:
    description: "Whether to carry the history from run to run. Needs the permission actions: read."
    default: "true"
  name:
    description: The artifacts' name. Give each job its own, if several run the same scenario.
    default: ""
  shard:
    description: Run only this part, as I/N. History, mail and upload are left to the job that merges.
    default: ""
  merge:
    description: Merge the shards of this workflow run instead of running the scenario.
    default: "false"

outputs:
  status:
    description: pass, inconclusive, fail or error.
    value: ${{ steps.run.outputs.status }}
  folder:
    description: The run's folder.
    value: ${{ steps.prepare.outputs.folder }}

runs:
  using: composite
  steps:
    # The harness goes into the job's own Python, if it has one, since scenarios run that as their python.
    - if: ${{ !env.pythonLocation && !env.VIRTUAL_ENV && !env.CONDA_PREFIX }}
      uses: actions/setup-python@v7
      with:
        python-version: "3.13"

    - name: Install the harness
      shell: bash
      env:
        EXTRAS: ${{ inputs.diagnose == 'true' && 'diagnose,upload' || 'upload' }}
      run: python -m pip install --quiet "${GITHUB_ACTION_PATH}[${EXTRAS}]"

    - name: Find the history
      id: prepare
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_MERGE: ${{ inputs.merge }}
      run: python -P -m harness.cli.action prepare

    # An artifact and not the cache, which is evicted after a week.
    - name: Restore the history
      if: ${{ steps.prepare.outputs.earlier }}
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        name: ${{ steps.prepare.outputs.name }}-history
        run-id: ${{ steps.prepare.outputs.earlier }}
        github-token: ${{ github.token }}
        path: ${{ steps.prepare.outputs.history }}

    - name: Fetch the shards
      if: ${{ steps.prepare.outputs.shards }}
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ steps.prepare.outputs.name }}-shard-*
        path: ${{ steps.prepare.outputs.shards }}

    # A cancellation signals only the step's own process, hence exec.
    - name: Run
      id: run
      shell: bash
      env:
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_SET: ${{ inputs.set }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_DIAGNOSE: ${{ inputs.diagnose }}
        INPUT_EMAIL: ${{ inputs.email }}
        INPUT_UPLOAD: ${{ inputs.upload }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_FOLDER: ${{ steps.prepare.outputs.folder }}
        INPUT_SHARDS: ${{ steps.prepare.outputs.shards }}
        INPUT_HISTORY: ${{ steps.prepare.outputs.history }}
        INPUT_EARLIER: ${{ steps.prepare.outputs.earlier }}
      run: exec python -P -m harness.cli.action run

    - name: Keep the run
      if: ${{ always() && steps.prepare.outputs.folder }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ steps.prepare.outputs.folder }}
        overwrite: true

    - name: Keep the history
      if: ${{ always() && steps.prepare.outputs.history }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.name }}-history
        path: ${{ steps.prepare.outputs.history }}
        if-no-files-found: ignore
        overwrite: true
