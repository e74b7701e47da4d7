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
            - "!**/internal/tool/plan/**"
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
        parts-of-a-run:
          files:
            - "**/internal/round/**"
            - "**/internal/train/**"
            - "**/internal/store/**"
            - "**/internal/peer/**"
            - "**/internal/server/*.go"
          deny:
            - pkg: github.com/swarm/swarm/internal/run
              desc: a run uses its parts, and they know nothing of it
        run:
          files:
            - "**/internal/run/*.go"
          deny:
            - pkg: github.com/swarm/swarm/internal/peer/v
              desc: a run knows nothing of protocol versions
            - pkg: github.com/swarm/swarm/internal/server
              desc: a run knows nothing of sockets
        handshake:
          files:
            - "**/internal/proto/handshake/*.go"
            - "**/internal/job/modelspec/*.go"
          deny:
            - pkg: github.com/swarm/swarm/internal/job$
              desc: a worker needs a model's description, and not the code that reads flags and files
            - pkg: github.com/swarm/swarm/internal/data/dataset
              desc: a worker needs a model's description, and not the code that reads flags and files
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
