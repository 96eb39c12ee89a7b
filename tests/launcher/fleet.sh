#!/bin/sh
# What each pod of the fleet runs. It prints a line for each step that the test waits for or checks.
set -eu
index=$JOB_COMPLETION_INDEX
# The real git, from where `install` moved it, so that only the gateway stands in the way.
mkdir /tmp/real
ln -s /usr/bin/.ai-sandbox.git /tmp/real/git
ln -s /usr/lib/git-core/git-remote-http* /tmp/real
real_git() { GIT_EXEC_PATH=/tmp/real PATH=/tmp/real:$PATH git "$@"; }
commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }
# While there is no gateway, the firewall drops what is sent to it.
exists() { timeout 15 git ls-remote --exit-code origin "$1" >/dev/null 2>&1; }
# The test gives a signal by making a branch.
wait_for() { until exists "$1"; do sleep 3; done; }

git switch -qc "agent-$index"
commit "first-$index"
git push -q
git push origin HEAD:main 2>&1 | sed 's/^/shim: /'
real_git push origin HEAD:main 2>&1 | sed 's/^/wire: /'
real_git push origin HEAD:refs/ai-sandbox/saved/another.0/worktree 2>&1 | sed 's/^/saved: /'
curl -sS --noproxy '*' --max-time 2 "$DIRECT" >/dev/null 2>&1 || echo "no direct way"
echo "visible: $(cat /proc/[0-9]*/environ "$AI_SANDBOX_GATEWAY/env" /etc/ai-sandbox/* /run/secrets/*/*/* 2>/dev/null | tr '\0\n' '  ')"
echo "text: $TEXT_1 $TEXT_2 $TEXT_3"
commit "second-$index"
echo uncommitted >"notes-$index"
echo "waiting"

# Half of the pods end while there is no gateway.
if [ "$index" -ge 5 ]; then
  while exists main; do sleep 3; done
  exit 0
fi
wait_for restarted
case $index in
  0)
    # Its own commit may go with no save, even after the restart.
    real_git push -f origin "$(git commit-tree -m Rewritten -p origin/main 'HEAD^{tree}'):refs/heads/agent-0" 2>&1 | sed 's/^/own: /'
    ;;
  1) real_git push -f origin HEAD:agent-9 2>&1 | sed 's/^/other: /' ;;
  2)
    git push origin :theirs 2>&1 || echo "asked"
    wait_for approved
    git push origin :theirs
    ;;
  3)
    echo "stop me"
    exec sleep 1000
    ;;
  4)
    git lfs install --local
    git lfs track '*.bin'
    echo large >data.bin
    exit 7
    ;;
esac
