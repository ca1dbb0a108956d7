name: Wrong answer or bug
description: pullprobe named the wrong cause, gave a fix that did not work, or failed itself.
body:
  - type: markdown
    attributes:
      value: >-
        If you found a vulnerability, or pullprobe printed a credential, do not write it here. Use
        **Report a vulnerability** on the repository's Security tab.
  - type: textarea
    id: problem
    attributes:
      label: What went wrong
      description: Give the command, what you expected, and the real cause if you have found it.
    validations:
      required: true
  - type: textarea
    id: answer
    attributes:
      label: pullprobe's answer
      description: >-
        Run the command again with `-o markdown -v`, as in `kubectl pullprobe why -o markdown -v`,
        and paste what it prints. It holds no password, but it names hosts, addresses, secrets and
        your context, so read it first. If there is no answer, paste the error.
    validations:
      required: true
  - type: textarea
    id: pull
    attributes:
      label: What the real pull says
      description: The pod's events, or the error of `crictl pull`. Remove tokens and signed URLs.
      render: text
  - type: input
    id: versions
    attributes:
      label: Versions
      description: "`pullprobe --version`, and your Kubernetes distribution and its version."
    validations:
      required: true
