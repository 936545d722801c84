"""Print a Markdown table of each peer's time over ours. Arguments choose jobs by their names."""

import sys
import warnings

import fastlsq as fl

from . import dense, large, local, many, regression
from .harness import best_time, difference, duration


def main(words: list[str]) -> int:
    warnings.simplefilter("ignore")
    fl.show_config()
    print("\n| job | ours | peer | its time | ratio | target |\n|---|---|---|---|---|---|")
    disagreements = 0
    for module in dense, regression, local, many, large:
        topic = module.__name__.rpartition(".")[2]
        if words and words[0] != topic:
            continue
        for job in module.jobs():
            if not all(word in job.name for word in words[1:]):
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
