#!/bin/sh
# Prints the archive of a root file system that has only git and a shell. As on Fedora, git-core/git is a link.
set -eu
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
chmod 755 "$root"
core=/usr/lib/git-core
for program in /bin/sh /usr/bin/cat /usr/bin/git /usr/bin/sleep /usr/bin/tail $core/git-daemon $core/git-remote-http; do
  for file in "$program" $(ldd "$program" | grep -o '/[^ ]*'); do
    install -D "$file" "$root$file"
  done
done
ln -s ../../bin/git "$root$core/git"
ln -s git "$root$core/git-upload-pack"
ln -s git-remote-http "$root$core/git-remote-https"
mkdir -p "$root/etc" "$root/usr/share/git-core/templates"
mkdir -m 1777 "$root/tmp"
echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
echo root:x:0: >"$root/etc/group"
tar -C "$root" -c .
