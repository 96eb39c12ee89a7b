#!/bin/sh
# Runs its arguments as an ordinary user who sees $FIXTURE/etc laid over /etc.
# It must start in a mount namespace of its own.
set -eu
mount -t overlay -o "ro,lowerdir=$FIXTURE/etc:/etc" overlay /etc
# Whatever settings this machine has for the agents stay out of sight.
for directory in "$FIXTURE"/etc/*/; do
  mount --bind -o ro "$directory" "/etc/$(basename "$directory")"
done
# Claude Code has no bypass mode for root. In this namespace the fixture belongs to the new user.
exec unshare --map-user=1000 --map-group=1000 "$@"
