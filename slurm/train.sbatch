#!/usr/bin/env bash
# One run on one node. Submit it from a clone, after `scripts/faraday --version` has made .venv:
#
#     sbatch slurm/train.sbatch recipe=stage_iv profile=laptop
#
# A job that is requeued, or submitted again, resumes. For several nodes or runs, and a job that requeues
# itself before its time limit, see docs/gpus.md.
#SBATCH --job-name=faraday
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec scripts/faraday train "$@"
