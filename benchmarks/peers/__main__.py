"""Print a Markdown table of each peer's time over ours.

Arguments choose a topic and then words of the jobs' names. `--alone` times only us, on the jobs
that have a target.
"""

import sys
import warnings

import fastlsq as fl

from . import dense, doors, large, local, many, regression
from .harness import best_time, difference, duration


def main(words: list[str]) -> int:
    warnings.simplefilter("ignore")
    fl.show_config()
    print("\n| job | ours | peer | its time | ratio | target |\n|---|---|---|---|---|---|")
    disagreements, alone = 0, "--alone" in words
    words = [word for word in words if word != "--alone"]
    for module in dense, regression, local, many, large, doors:
        topic = module.__name__.rpartition(".")[2]
        if words and words[0] != topic:
            continue
        for job in module.jobs():
            if not all(word in job.name for word in words[1:]):
                continue
            if alone:
                if any(peer.target for peer in job.peers):
                    print(f"| {job.name} | {duration(best_time(job.ours, 0.3)[0])} |")
                continue
            ours, answer = best_time(job.ours)
            start = f"| {job.name} | {duration(ours)} |"
            for peer in job.peers:
                theirs, their_answer = best_time(peer.run)
                verdict = "" if peer.target is None else f"{peer.target:g}x"
                if peer.target is not None and theirs / ours < peer.target:
                    verdict += " missed"
                if peer.tolerance is not None:
                    gap = difference(answer, peer.answer(their_answer))
                    if not gap <= peer.tolerance:
                        verdict += f" DISAGREES by {gap:.0e}"
                        disagreements += 1
                print(
                    f"{start} {peer.name} | {duration(theirs)} | {theirs / ours:.3g}x | {verdict} |"
                )
                start = "| | |"
            print(end="" if job.peers else f"{start} | | | |\n", flush=True)
    return disagreements


sys.exit(main(sys.argv[1:]))
