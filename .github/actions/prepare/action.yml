name: Prepare the container
description: Gives a job in the Rust image what the scripts expect. They install everything else themselves.
runs:
  using: composite
  steps:
    # The checkout belongs to the runner's user, and the container runs as root.
    - run: git config --global --add safe.directory '*'
      shell: bash
    - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      with:
        init-shell: none
        post-cleanup: none
