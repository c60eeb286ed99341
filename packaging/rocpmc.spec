# Packs the files that packaging/stage laid out. It uses no distribution's macros, so any rpmbuild will do.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: rocpmc
Version: %{rocpmc_version}
Release: 1
Summary: List, plan and collect AMD GPU hardware counters
License: MIT OR Apache-2.0
Requires(post): systemd

%description
A command and a daemon that say what a GPU can count, pack counters into the
fewest safe passes, and sample them for people, batch jobs and Prometheus.

%install
cp -a "%{tree}/." "%{buildroot}"
cd "%{buildroot}/usr/share"
mv zsh/vendor-completions zsh/site-functions
mkdir -p licenses/rocpmc
mv doc/rocpmc/LICENSE-* licenses/rocpmc

%post
# Enables and starts nothing: that is the operator's choice. $1 counts the installed versions.
systemd-sysusers rocpmc.conf || exit
/usr/share/rocpmc/check-host || :
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -gt 1 ]; then
        systemctl try-restart rocpmc.service rocpmc-kubelet.service || :
    fi
fi

%preun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop rocpmc-kubelet.service rocpmc.socket rocpmc.service || :
    systemctl disable rocpmc-kubelet.service rocpmc.socket rocpmc.service || :
fi

%postun
# The job reports in /var/lib/rocpmc stay, and so does the user who owns them.
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%dir /etc/rocpmc
%config(noreplace) /etc/rocpmc/rocpmc.toml
/usr/bin/rocpmc
/usr/lib/systemd/system/rocpmc.service
/usr/lib/systemd/system/rocpmc.socket
/usr/lib/systemd/system/rocpmc-kubelet.service
/usr/lib/sysusers.d/rocpmc.conf
/usr/lib/udev/rules.d/70-rocpmc.rules
/usr/share/bash-completion/completions/rocpmc
/usr/share/fish/vendor_completions.d/rocpmc.fish
/usr/share/zsh/site-functions/_rocpmc
/usr/share/rocpmc
%doc /usr/share/doc/rocpmc
%doc /usr/share/man/man1/*
%license /usr/share/licenses/rocpmc
