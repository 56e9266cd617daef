"""Where our gains over Sionna 2.2 come from: our own frames and LLRs, given to Sionna's decoder.

If its default decoder then fails as often as its whole chain does, the link and the LLRs are the
same, and the gain is the decoder's.

python benchmarks/coded_gain_sources.py
"""

from unittest import mock

import numpy as np
import torch
from coded_gains import cases, first_cells
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder

from mimo.coding.codec import Codec
from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.codewords import CodewordSampler
from mimo.link.sampler import block_frames
from mimo.link.spec import Link

FRAMES = 512
FLOODING = 20, 40


def our_run(detector, link, snr_db):
    """Return our block error rate, and the LLRs and information bits, with frames first."""
    chain, blocks = Chain(link, {"": parse_baseline(detector)}), FRAMES // block_frames(link)
    chain.count([("", snr_db)], range(1))
    with mock.patch.object(Codec, "decode", autospec=True, side_effect=Codec.decode) as decode:
        errors = chain.count([("", snr_db)], range(FRAMES))["", snr_db].frame_errors
    sampler = CodewordSampler(link, link.outer_code)
    llrs = np.hstack([call.args[1] for call in decode.call_args_list])
    bits = np.hstack([sampler.draw_block(0, block).message for block in range(blocks)])
    return errors / FRAMES, torch.as_tensor(llrs.T), torch.as_tensor(bits.T)


def sionna_rate(link, llrs, bits, iterations):
    code = link.outer_code
    encoder = LDPC5GEncoder(code.k, code.n, num_bits_per_symbol=link.constellation.bits)
    decoder = LDPC5GDecoder(encoder, num_iter=iterations)
    decided = torch.cat([decoder(batch) for batch in llrs.split(32)])
    return (decided != bits).any(1).float().mean().item()


def main():
    torch.set_num_threads(1)
    theirs = " | ".join(f"Our LLRs, {count} flooding" for count in FLOODING)
    print(f"| Detector | Link | SNR (dB) | Sionna's BLER | {theirs} | Our LLRs, 20 layered |")
    print("|---|---|" + "--:|" * (3 + len(FLOODING)))
    for detector, flags, rows in cases():
        if flags["passes"] > 1:
            continue
        row = min(rows.itertuples(), key=lambda row: abs(row.frame_errors / row.frames - 0.5))
        link = Link(**flags)
        ours, llrs, bits = our_run(detector, link, row.snr_db)
        rates = [*(sionna_rate(link, llrs, bits, count) for count in FLOODING), ours]
        cells = " | ".join(f"{rate:.3f}" for rate in rates)
        print(f"| {first_cells(detector, flags, row)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
