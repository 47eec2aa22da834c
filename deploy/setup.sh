#!/bin/sh
# Writes .env for docker-compose.yml: new secrets, the projects folder and its owner.
# Run again, it keeps every secret and every line of your own.
set -eu
export LC_ALL=C

fail() { printf 'setup: %s\n' "$1" >&2; exit 1; }

[ $# -eq 1 ] || fail "Give the folder that holds your projects, as in: deploy/setup.sh ~/projects"
[ -d "$1" ] || fail "$1 is not a folder."
projects=$(CDPATH='' cd -- "$1" && pwd -P)
settings=${XDG_CONFIG_HOME:-$HOME/.config}/terret
case $projects$settings in
  *\'* | *\\* | *"
"*) fail "A .env file cannot hold a path with a quote, a backslash or a line break. Choose another folder." ;;
esac
# It has the same path in the container, where it must not cover the image's own folders.
case $projects/ in
  // | /tmp/ | /opt/ | /var/ | /var/lib/ | /usr/ | /usr/local/ | /home/ | /opt/terret* | /var/lib/terret/* | /etc/*)
    fail "$projects is a system folder. Choose one that holds only projects." ;;
esac
case $settings/ in
  "$projects"/*) fail "$projects holds Terret's own settings, which a command could then change. Choose a folder in it." ;;
esac
# shellcheck disable=SC2046
set -- $(ls -dn -- "$projects")
[ "$3" != 0 ] || fail "$projects belongs to root, and Terret does not run as root. Give it to a user, as in: chown -R 1000:1000 FOLDER"
user_id=$3 group_id=$4

cd -- "$(dirname -- "$0")/.."
umask 077
touch .env
has() { grep -Eq "^(export )?$1 *= *[^[:space:]]" .env; }
put() {
  { grep -Ev "^(export )?$1 *=" .env || true; printf "%s='%s'\n" "$1" "$2"; } > .env.draft
  mv .env.draft .env
}

# Every variable that the compose file requires and that is a secret.
for name in $(grep -Eo 'TERRET_[A-Z_]*(PASSWORD|TOKEN|SECRET|KEY):\?' docker-compose.yml | tr -d ':?' | sort -u); do
  has "$name" || put "$name" "$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
done
put TERRET_PROJECTS "$projects"
put TERRET_UID "$user_id"
put TERRET_GID "$group_id"
if ! has TERRET_SETTINGS; then
  mkdir -p "$settings"
  touch "$settings/config.toml"
  if [ "$(id -u)" != "$user_id" ]; then
    chown -R "$user_id:$group_id" "$settings" || fail "$projects belongs to another user. Run this as that user."
  fi
  put TERRET_SETTINGS "$settings"
fi
[ -e .env.router ] || echo "# Providers' keys, which only the router gets. For example: ANTHROPIC_API_KEY=..." > .env.router

echo "Wrote $PWD/.env. Keep a copy: stored keys cannot be read without it."
if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] && ! has TERRET_APPARMOR; then
  echo "This machine's AppArmor stops the sandbox, until you run:"
  echo "  sudo cp deploy/apparmor /etc/apparmor.d/terret && sudo apparmor_parser -r /etc/apparmor.d/terret"
  echo "  echo TERRET_APPARMOR=terret >> .env"
fi
echo "Next: docker compose up -d, and then docker compose exec gateway terret open --print"
