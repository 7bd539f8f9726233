from watchdog.model import Access, Endpoint, Share, SshOptions, Workload
from watchdog.probe.sampler import Sampler


def endpoint(network, alias, ssh=None, **more):
    return Endpoint(alias, alias, SshOptions(config_file=str(network.config_file), **ssh or {}), **more)


def on(endpoint, *indexes, started=None, **access):
    name = f"{endpoint.name}{indexes or ''}"
    return Workload(
        name,
        name,
        "test",
        name,
        started=started,
        access=Access((Share(endpoint, indexes or None),), **access),
    )


async def sweep(sampler, *workloads):
    """The samples of one sweep, in the order of the workloads. A pool stands for a fresh sampler."""
    sampler = sampler if isinstance(sampler, Sampler) else Sampler(sampler, 60)
    samples = {}
    await sampler.sweep(workloads, lambda workload, sample: samples.update({workload.id: sample}))
    return [samples.get(workload.id) for workload in workloads]


async def probe(pool, endpoint, **more):
    """The utilisation of each GPU, or why there is none."""
    [sample] = await sweep(pool, on(endpoint, **more))
    return sample.problem or [gpu.util for gpu in sample.gpus]


def prepend(network, lines):
    """Puts lines at the top of the ssh config, where they win."""
    network.config_file.write_text(f"{lines}\n{network.config_file.read_text()}")
