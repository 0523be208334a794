# Shared by the set-up scripts, which source it and then work in the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '%s\n' "$*" >&2; }

fail() {
    say "Error: $*"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# One field of os-release(5), or nothing on a system without that file.
os_release() (
    if [[ -r /etc/os-release ]]; then
        source /etc/os-release
        printf '%s' "${!1:-}"
    fi
)

has_apt() { have apt-get && have dpkg-deb; }

# Installs system packages. Never used for Orthanc, whose package would start a service.
apt_install() {
    has_apt || fail "Install the equivalent of these Debian packages, then try again: $*"
    local as_root=()
    if ((EUID != 0)); then
        have sudo || fail "Ask an administrator to run this, then try again: apt-get install $*"
        as_root=(sudo)
    fi
    say "Installing $*"
    # An unreachable third-party source fails the update, yet the packages may well be there.
    "${as_root[@]}" apt-get -qq update || true
    # Ubuntu's needrestart would otherwise restart services, a system Orthanc among them.
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends --no-upgrade "$@" >&2
}
