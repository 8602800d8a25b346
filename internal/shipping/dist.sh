#!/bin/sh
# Replaces dist/ with an archive for each platform named, such as linux-amd64, and their checksums.
set -eu
cd "$(dirname "$0")/../.."
export CGO_ENABLED=0

# The terms of Go and of each module in the program, which must travel with it.
notices() {
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/onceward >dist/modules
	echo "go $(go env GOROOT)" >>dist/modules
	sort -u dist/modules | while read -r module folder; do
		printf '\n======== %s\n\n' "$module"
		find "$folder/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
	done
	rm dist/modules
}

rm -rf dist
for platform; do
	export GOOS="${platform%-*}" GOARCH="${platform#*-}"
	name=onceward-$platform
	echo "$name"
	mkdir -p "dist/$name"
	# Go takes the version from git: the commit's tag, or else its time and hash.
	go build -trimpath -buildvcs=true -ldflags='-s -w' -o "dist/$name/" ./cmd/onceward
	notices >"dist/$name/NOTICES"
	cp LICENSE "dist/$name"
	if [ "$GOOS" = linux ]; then
		cp deploy/onceward.service "dist/$name"
	fi
	if [ "$GOOS" = windows ]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		# Unpacked by root, the files must not belong to whoever has the builder's user id.
		tar -czf "dist/$name.tar.gz" --owner=0 --group=0 -C dist "$name"
	fi
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum onceward-*; else shasum -a 256 onceward-*; fi >SHA256SUMS
