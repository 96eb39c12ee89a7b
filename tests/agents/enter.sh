#!/bin/sh
# Runs its arguments as an ordinary user who sees $FIXTURE/etc laid over /etc.
# It must start in a mount namespace of its own.
set -eu
# Gemini and Copilot heed only settings that belong to root, as whom the agent will see user 1.
chown -R 1:1 "$FIXTURE/etc"
mount -t overlay -o "ro,lowerdir=$FIXTURE/etc:/etc" overlay /etc
# Whatever settings this machine has for the agents stay out of sight.
for directory in "$FIXTURE"/etc/*/; do
  mount --bind -o ro "$directory" "/etc/$(basename "$directory")"
done
# Gemini asks the same of every folder above them, so / is replaced with a copy that belongs to that user.
mount -t tmpfs -o uid=1,gid=1,mode=755 tmpfs /mnt
for entry in /*; do
  if [ -L "$entry" ]; then
    cp -P "$entry" /mnt
  elif [ -d "$entry" ]; then
    mkdir "/mnt$entry"
    [ "$entry" = /mnt ] || mount --rbind "$entry" "/mnt$entry"
  fi
done
/sbin/pivot_root /mnt /mnt/mnt
cd "$PWD"
# Claude Code has no bypass mode for root. In this namespace the fixture belongs to the new user.
(
  while [ "$(readlink /proc/$$/ns/user)" = "$(readlink /proc/self/ns/user)" ]; do sleep 0.01; done
  for map in gid_map uid_map; do env printf '1000 0 1\n0 1 1\n' >"/proc/$$/$map"; done
) &
# shellcheck disable=SC2016 # the inner shell expands these
exec unshare --user sh -c 'until [ "$(id -u)" = 1000 ]; do sleep 0.01; done; exec "$@"' sh "$@"
