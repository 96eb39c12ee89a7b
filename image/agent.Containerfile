# The reference image: an agent and its tools behind the gate.
# The build context holds the binary, `ai-sandbox`. BASE is any Debian image with node and npm.
#
#   docker build -f agent.Containerfile --build-arg AGENT=claude -t ai-sandbox-agent .
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
USER 0:0

# Each step leaves alone what the base already has, so a full base builds with no network.
RUN set -eu; missing=; \
    for tool in git gh; do command -v "$tool" >/dev/null || missing="$missing $tool"; done; \
    [ -s /etc/ssl/certs/ca-certificates.crt ] || missing="$missing ca-certificates"; \
    if [ -n "$missing" ]; then \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing; \
      rm -rf /var/lib/apt/lists/*; \
    fi

# The node images give uid 1000 to a user of their own.
RUN set -eu; holder=$(getent passwd 1000 | cut -d: -f1); \
    if [ -z "$holder" ]; then useradd --uid 1000 --shell /bin/bash --home-dir /home/agent agent; \
    elif [ "$holder" != agent ]; then usermod --login agent --home /home/agent "$holder"; fi; \
    install -d -o agent -g "$(id -g agent)" /home/agent /workspace

ARG AGENT=claude
RUN set -eu; \
    case "$AGENT" in \
      claude) package=@anthropic-ai/claude-code ;; \
      codex) package=@openai/codex ;; \
      opencode) package=opencode-ai ;; \
      none) exit 0 ;; \
      *) echo "AGENT is '$AGENT', but must be claude, codex, opencode or none" >&2; exit 1 ;; \
    esac; \
    command -v "$AGENT" >/dev/null || { npm install --global "$package"; npm cache clean --force; }

# Last, so that it finds every tool.
COPY ai-sandbox /usr/local/bin/ai-sandbox
RUN ["/usr/local/bin/ai-sandbox", "install"]

USER agent
ENV HOME=/home/agent
WORKDIR /workspace
CMD ["bash"]
