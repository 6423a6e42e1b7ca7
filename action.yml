name: ortrace
description: Run a command under ortrace, and say on the job's page why it crashed or hung at exit.
branding:
  icon: activity
  color: red

inputs:
  run:
    description: The command to trace, as a bash script.
    required: true
  working-directory:
    description: The directory to run it in.
    default: .
  fail-on:
    description: Fail a command that passed on a finding of this severity or worse (never, error or warning).
    default: error
  timeout:
    description: After this time, such as 10m, capture every process and kill it.
    default: ""
  suppressions:
    description: A suppressions file, relative to the working directory.
    default: ""
  backend:
    description: The back end (auto, ebpf or ptrace).
    default: auto
  sudo:
    description: Whether to run ortrace with sudo, which eBPF needs (true or false). The command still runs as the job's user.
    default: "false"
  upload:
    description: When to upload the trace, the profile and the page (always, failure or never).
    default: always
  artifact-name:
    description: The name of the uploaded artifact. The default is unique, so that a matrix needs none.
    default: ""
  binary:
    description: The ortrace to use. The default is the one on PATH, or else one built from this action with Go.
    default: ""

outputs:
  directory:
    description: The directory with run.ortrace, run.pb.gz, run.html, junit.xml and ortrace.sarif.
    value: ${{ steps.trace.outputs.directory }}

# Inputs reach the script through the environment, so that none can become part of its text.
runs:
  using: composite
  steps:
    - id: trace
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_SUPPRESSIONS: ${{ inputs.suppressions }}
        INPUT_BACKEND: ${{ inputs.backend }}
        INPUT_SUDO: ${{ inputs.sudo }}
        INPUT_UPLOAD: ${{ inputs.upload }}
        INPUT_BINARY: ${{ inputs.binary }}
      run: exec bash "$GITHUB_ACTION_PATH/action.sh" trace
    - if: always() && steps.trace.outputs.directory != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_SUPPRESSIONS: ${{ inputs.suppressions }}
        INPUT_BINARY: ${{ steps.trace.outputs.binary }}
        INPUT_DIRECTORY: ${{ steps.trace.outputs.directory }}
      run: exec bash "$GITHUB_ACTION_PATH/action.sh" export
    - if: >-
        always() && steps.trace.outputs.directory != '' &&
        (inputs.upload == 'always' || inputs.upload == 'failure' && steps.trace.outcome != 'success')
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name || steps.trace.outputs.artifact }}
        path: ${{ steps.trace.outputs.directory }}
        if-no-files-found: ignore
