# shellcheck shell=bash
# Installs the .NET runtimes that read our message bodies, and exports where they are.
# Source this file. It installs only what is missing.

msmq_peers=${XDG_CACHE_HOME:-$HOME/.cache}/msmq-peers

if ! command -v mcs >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=600 \
        mono-mcs mono-runtime libmono-system-data4.0-cil libmono-i18n-west4.0-cil \
        libmono-system-runtime-serialization4.0-cil libmono-system-servicemodel4.0a-cil
fi

# .NET 8 is the last with BinaryFormatter, and .NET 10 has the fastest XmlSerializer.
for msmq_dotnet in 8 10; do
    if [[ ! -x $msmq_peers/dotnet$msmq_dotnet/lib/dotnet/dotnet ]]; then
        micromamba create -q -y -p "$msmq_peers/dotnet$msmq_dotnet" -c conda-forge \
            "dotnet-runtime=$msmq_dotnet"
    fi
done

export MSMQ_DOTNET8=$msmq_peers/dotnet8/lib/dotnet/dotnet
export MSMQ_DOTNET10=$msmq_peers/dotnet10/lib/dotnet/dotnet
