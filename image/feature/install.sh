#!/bin/sh
# Runs as root while a dev container is built, with the feature's options in the environment.
set -eu

fail() {
  printf 'ai-sandbox: error: %s\n' "$1" >&2
  exit 125
}

binary=$(dirname "$0")/ai-sandbox
profile=${PROFILE:-standard}
mode=${MODE:-enforce}
installed=/etc/ai-sandbox/policy.toml

[ -f "$binary" ] || fail "the feature's folder has no binary; use the folder from the release archive"
case $profile in standard | strict) ;; *) fail "the option profile must be standard or strict" ;; esac
case $mode in enforce | warn) ;; *) fail "the option mode must be enforce or warn" ;; esac
# A folder that was unzipped or checked out may have lost its modes.
[ -x "$binary" ] || chmod +x "$binary"

policy=$(mktemp)
trap 'rm -f "$policy"' EXIT
printf 'profile = "%s"\nmode = "%s"\n' "$profile" "$mode" >"$policy"

# Two options must not wipe out a policy that someone wrote for the image.
if [ -e "$installed" ] && [ "$(cat "$installed")" != "$(cat "$policy")" ]; then
  [ "$profile $mode" = "standard enforce" ] || fail "the image already has $installed; set profile and mode there"
  echo "Keeping the image's own $installed."
  cat "$installed" >"$policy"
fi
"$binary" install --policy "$policy" --agents "${AGENTS:-claude,codex,opencode,copilot,gemini}"
