# The reference image: an agent and its tools behind the gate.
# The build context holds the binary, `ai-sandbox`. BASE is any Debian image with node and npm.
#
#   docker build -f agent.Containerfile --build-arg AGENT=claude -t ai-sandbox-agent .
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
USER 0:0

# Each step leaves alone what the base already has, so a full base builds with no network.
ARG AGENT=claude
RUN set -eu; missing=; \
    for pair in curl gh git git-lfs jq make python3 cc:gcc pip:python3-pip ps:procps rg:ripgrep; do \
      command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"; \
    done; \
    [ -e /usr/include/stdio.h ] || missing="$missing libc6-dev"; \
    python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"; \
    [ -s /etc/ssl/certs/ca-certificates.crt ] || missing="$missing ca-certificates"; \
    if [ -n "$missing" ]; then \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing; \
      rm -rf /var/lib/apt/lists/*; \
    fi

# GitHub rejects some queries of a gh before 2.82, such as Debian's, so the release from GH_RELEASES replaces it.
ARG GH_VERSION=2.102.0
ARG GH_RELEASES=https://github.com/cli/cli/releases/download
RUN set -eu; cd /tmp; name=gh_${GH_VERSION}_linux_$(dpkg --print-architecture); \
    dpkg --compare-versions "$(gh --version | awk 'NR == 1 { print $3 }')" lt 2.82 || exit 0; \
    if curl -fsSL --connect-timeout 10 --remote-name-all "$GH_RELEASES/v$GH_VERSION/$name.tar.gz" \
        "$GH_RELEASES/v$GH_VERSION/gh_${GH_VERSION}_checksums.txt"; then \
      grep " $name.tar.gz\$" "gh_${GH_VERSION}_checksums.txt" | sha256sum --check; \
      tar -xzf "$name.tar.gz" -C /usr/local --no-same-owner --strip-components=1 "$name/bin/gh"; \
    else \
      echo "warning: gh $GH_VERSION could not be downloaded, and 'gh pr view' fails with the older one" >&2; \
    fi; \
    rm -f gh_*

# The node images give uid 1000 to a user of their own.
RUN set -eu; holder=$(getent passwd 1000 | cut -d: -f1); \
    if [ -z "$holder" ]; then useradd --uid 1000 --shell /bin/bash --home-dir /home/agent agent; \
    elif [ "$holder" != agent ]; then usermod --login agent --home /home/agent "$holder"; fi; \
    install -d -o agent -g "$(id -g agent)" /home/agent /workspace

# With UPDATE, the newest version replaces one that the base has.
ARG UPDATE=
RUN set -eu; \
    case "$AGENT" in \
      claude) package=@anthropic-ai/claude-code ;; \
      codex) package=@openai/codex ;; \
      opencode) package=opencode-ai ;; \
      copilot) package=@github/copilot ;; \
      gemini) package=@google/gemini-cli ;; \
      none) exit 0 ;; \
      *) echo "AGENT is '$AGENT', but must be claude, codex, opencode, copilot, gemini or none" >&2; exit 1 ;; \
    esac; \
    if [ -n "$UPDATE" ] || ! command -v "$AGENT" >/dev/null; then \
      npm install --global "$package@latest"; npm cache clean --force; \
    fi

# Codex's own sandbox cannot start in a container that has no capabilities.
RUN [ "$AGENT" != codex ] || [ -e /etc/codex/config.toml ] || \
    { mkdir -p /etc/codex && echo 'sandbox_mode = "danger-full-access"' >/etc/codex/config.toml; }

# Last, so that it finds every tool.
COPY ai-sandbox /usr/local/bin/ai-sandbox
RUN ["/usr/local/bin/ai-sandbox", "install"]

USER agent
ENV HOME=/home/agent
WORKDIR /workspace
CMD ["bash"]
