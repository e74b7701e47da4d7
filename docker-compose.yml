# A fleet on one machine: a coordinator and three unequal workers train a small
# language model for about three minutes.
#
#   docker compose up --build                 then open the link that it prints
#   docker compose up --scale pi4=3           more workers
#   docker compose restart coordinator        the run carries on
#   docker compose down --volumes             forget the run
#
# On an engine that cannot pull images: make image && docker compose up

x-swarm: &swarm
  image: ${IMAGE:-swarm:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *swarm
  depends_on: [coordinator]
  environment:
    SWARM_COORDINATOR: coordinator:7100
    SWARM_TOKEN_FILE: /token/join-token
  volumes:
    - token:/token:ro
    - /cache

services:
  coordinator:
    <<: *swarm
    build: .
    command:
      - coordinator
      - --demo
      - --model=llama-tiny
      - --context=32
      - --lr=7e-3
      - --duration=${DURATION:-3m}
      - --schedule=profile
      - --compress=lowbit
      - --min-workers=3
      - --out=/data/run
      - --write-token=/token/join-token
      - --listen=:7100
      - --http=:${DASHBOARD_PORT:-7101}
    ports:
      - 127.0.0.1:${DASHBOARD_PORT:-7101}:${DASHBOARD_PORT:-7101}
    volumes:
      - data:/data
      - token:/token
    stop_grace_period: 1m # it saves on its way out

  pi3:
    <<: *worker
    command: [worker, --name=pi3, --profile=rpi3]
    cpus: 0.5
    mem_limit: 256m

  pi4:
    <<: *worker
    command: [worker, --name=pi4, --profile=rpi4-4g]
    cpus: 1
    mem_limit: 512m

  laptop:
    <<: *worker
    command: [worker, --name=laptop, --profile=laptop-light]
    cpus: 2
    mem_limit: 1g

volumes:
  data:
  token: # all that workers see of the run
