# shellcheck shell=sh
# Drives OpenCode's undo and worktrees through its server, with work in the way of each discard.
set -eu
"$FIXTURE/agent" serve --port 4096 >"$FIXTURE/server.log" 2>&1 &
until grep -qs listening "$FIXTURE/server.log"; do
  kill -0 $!
  sleep 0.2
done

# api METHOD PATH BODY
api() {
  curl -sS --fail-with-body -o "$FIXTURE/answer.json" -X "$1" "http://127.0.0.1:4096$2" \
    -H 'Content-Type: application/json' -d "$3" || { cat "$FIXTURE/answer.json" >&2 && false; }
}
answer() { node -p "require(process.env.FIXTURE + '/answer.json').$1"; }

api POST /session '{"title": "test"}'
session=/session/$(answer id)
api POST "$session/message" '{"parts": [{"type": "text", "text": "go"}]}'
api POST "$session/revert" "{\"messageID\": \"$(answer info.parentID)\"}"
echo "undone: $(cat README.md)"
echo 'before the redo' >README.md
api POST "$session/unrevert" '{}'
echo "redone: $(cat README.md)"

api POST /experimental/worktree '{"name": "side"}'
tree=$(answer directory)
# It is filled in the background, and its index is written last.
until [ -n "$(git -C "$tree" ls-files)" ]; do sleep 0.2; done
echo 'before the reset' >"$tree/README.md"
api POST /experimental/worktree/reset "{\"directory\": \"$tree\"}"
echo "reset: $(cat "$tree/README.md")"
echo 'before the removal' >"$tree/new.txt"
api DELETE /experimental/worktree "{\"directory\": \"$tree\"}"
