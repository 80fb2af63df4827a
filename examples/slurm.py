"""Run a study on a SLURM cluster. Needs dask-jobqueue, and slides that every node sees under the same path.

python examples/slurm.py CASES OUT JOBS CORES

Set the queue, memory and wall time to suit your cluster. If the run is cut short, the same command resumes it.
"""

import sys

from dask_jobqueue import SLURMCluster

from plaque_core import histology
from plaque_core.parallel import Workers

if __name__ == "__main__":
    cases, out, (jobs, cores) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
    with SLURMCluster(cores=cores, processes=cores, memory=f"{2 * cores}GB", walltime="04:00:00") as cluster:
        cluster.scale(jobs=jobs)
        run = histology.run(cases, out, workers=Workers(count=jobs * cores, scheduler=cluster.scheduler_address))
    for failure in run.failures:
        print(failure.message)
    sys.exit(1 if run.failures else 0)
