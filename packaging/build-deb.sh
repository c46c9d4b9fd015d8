#!/bin/sh
# Usage: build-deb.sh STAGE VERSION OUTPUT_FOLDER
# Packs what `make install` put in STAGE/debian/massline, the layout that dpkg-shlibdeps expects.
# DEBFULLNAME and DEBEMAIL name the maintainer, whose address is otherwise a placeholder.
set -eu
umask 022

stage=$1
version=$2
output=$3
root=$stage/debian/massline
documents=$root/usr/share/doc/massline
maintainer="${DEBFULLNAME:-The massline authors} <${DEBEMAIL:-massline@example.org}>"

if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "A Debian package cannot be built without: dpkg-dev" >&2
    exit 1
fi

mkdir -p "$root/DEBIAN" "$documents"
cp -R README.md docs "$documents"
rm "$documents/docs/massline.1"
cp LICENSE "$documents/copyright"
gzip -9n >"$documents/changelog.gz" <<END
massline ($version) unstable; urgency=medium

  * Built from the source of version $version.

 -- $maintainer  $(date -uR -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
chmod -R u=rwX,go=rX "$documents"
gzip -9n "$root/usr/share/man/man1/massline.1"
strip --strip-unneeded --remove-section=.comment "$root/usr/bin/massline" \
    "$root/usr/lib/libmassline.so"

# libunwind, Capstone and libmicrohttpd are opened at run time, so control.in names them by hand.
: >"$stage/debian/control"
linked=$(cd "$stage" &&
    dpkg-shlibdeps -O debian/massline/usr/bin/massline debian/massline/usr/lib/libmassline.so)

sed -e "s/@VERSION@/$version/" \
    -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
    -e "s/@MAINTAINER@/$maintainer/" \
    -e "s/@SIZE@/$(du -sk --apparent-size "$root" | cut -f1)/" \
    -e "s/@LINKED@/${linked#shlibs:Depends=}/" packaging/control.in >"$root/DEBIAN/control"
echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" "$output"
