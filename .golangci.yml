version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point down: commands, then coordinator and worker, then the rest.
    depguard:
      rules:
        below-the-roles:
          files:
            - "!**/cmd/**"
            - "!**/integration/**"
            - "!**/examples/**"
            - "!**/internal/tool/local/**"
            - "!**/internal/tool/doctor/**"
          deny:
            - pkg: github.com/swarm/swarm/coordinator
              desc: only commands and whole-system code start a coordinator
            - pkg: github.com/swarm/swarm/worker
              desc: only commands and whole-system code start a worker
        foundations:
          files:
            - "**/engine/*.go"
            - "**/wire/*.go"
            - "**/compress/*.go"
            - "**/profile/*.go"
            - "**/internal/compute/kernel/**"
            - "**/internal/watch/status/*.go"
            - "**/internal/round/schedule/*.go"
          deny:
            - pkg: github.com/swarm/swarm/internal/job
              desc: imports point down
            - pkg: github.com/swarm/swarm/internal/compute/model
              desc: imports point down
            - pkg: github.com/swarm/swarm/internal/data/dataset
              desc: imports point down
            - pkg: github.com/swarm/swarm/internal/transport/link
              desc: imports point down
            - pkg: github.com/swarm/swarm/internal/watch/dashboard
              desc: imports point down
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
