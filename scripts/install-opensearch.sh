#!/bin/sh
# Install conda-forge's OpenSearch for the tests, unless it is there, and print its prefix.
# The prefix lies outside the checkout, because root runs the server as "nobody", who may not be able to read that.
set -eu

prefix=${SELFRAG_TEST_OPENSEARCH:-${TMPDIR:-/tmp}/selfrag-opensearch-$(id -u)}
case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
unfinished=$prefix.unfinished

if [ -e "$unfinished" ] || [ ! -x "$prefix/libexec/opensearch/bin/opensearch" ] || [ ! -d "$prefix/lib/jvm" ]; then
    tool=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "The search tests need OpenSearch from conda-forge. Install micromamba, mamba or conda, or set" \
            "SELFRAG_TEST_OPENSEARCH to an environment that has the opensearch package." >&2
        exit 2
    }
    if [ -e "$unfinished" ]; then
        rm -rf "$prefix" # what an interrupted run of this script left
    elif [ -n "$(ls -A "$prefix" 2>/dev/null)" ]; then
        echo "$prefix holds other files and no OpenSearch. Set SELFRAG_TEST_OPENSEARCH to a new folder." >&2
        exit 2
    elif [ -d "$prefix" ]; then
        rmdir "$prefix"
    fi
    umask 022
    mkdir -p "$(dirname "$prefix")"
    : >"$unfinished"
    echo "Installing OpenSearch in $prefix" >&2
    "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "opensearch=3" >&2
    rm "$unfinished"
fi
echo "$prefix"
