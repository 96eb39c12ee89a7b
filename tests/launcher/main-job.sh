#!/bin/sh
# A day's work in a new clone of the test's forge: a commit, a push with a secret, two refusals and a published port.
# Usage: main-job.sh BRANCH [OPTION OF run]...
set -eu
branch=$1
shift
git -c http.sslVerify=false clone -q "https://acme:$FORGE_TOKEN@198.51.100.1:3443/acme/lantern.git" "$branch"
cd "$branch"
git remote set-url origin https://forge.test:3443/acme/lantern.git

# shellcheck disable=SC2016 # the sandbox's shell expands this
ai-sandbox run --secret FORGE_TOKEN=forge.test:3443 --add-host forge.test:198.51.100.1 -p 8080:3000 "$@" -- sh -ec '
  git switch -qc "$0"; echo work >work; git add work; git commit -qm Work; git push -q origin "$0"
  git push -q origin HEAD:main || git ls-remote https://other.test/ || echo "refused, with $FORGE_TOKEN"
  git daemon --listen=127.0.0.1 --port=3000 --export-all --base-path="$PWD" &
  : >serving
  until [ -e seen ]; do sleep 0.2; done' "$branch" </dev/null &
until [ -e serving ] && git ls-remote git://127.0.0.1:8080/ "refs/heads/$branch" 2>/dev/null; do
  kill -0 $!
  sleep 1
done
: >seen
wait $!
echo "work belongs to $(stat -c %u work)"
ai-sandbox log
ai-sandbox approve
