version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: { interval: weekly }
    cooldown: { default-days: 7 }
    groups:
      compatible:
        update-types: [minor, patch]

  # `make fuzz` copies the root's lock file, so only the fuzzer's own crate is updated here.
  - package-ecosystem: cargo
    directory: /fuzz
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
    allow:
      - dependency-name: libfuzzer-sys

  - package-ecosystem: pip
    directory: /tests/ansible
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
    groups:
      ansible-tools:
        patterns: ["*"]
    ignore:
      # It stays at the release that kubespray requires.
      - dependency-name: ansible-core
        update-types: ["version-update:semver-major", "version-update:semver-minor"]

  - package-ecosystem: github-actions
    directories: [/, /.github/actions/prepare]
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
    groups:
      actions:
        patterns: ["*"]
