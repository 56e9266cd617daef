"""GNU Radio's side of sttc_speed.py, which runs it under the Python that has GNU Radio.

Arguments: a problem (.npz) to read, and an answer (.npz) to write. For each line on its input it
decodes all frames, and prints the CPU time. It writes the answer when the input ends.
"""

import sys
import time

import numpy as np
from gnuradio import blocks, digital, gr, trellis

problem = np.load(sys.argv[1])
next_state, labels, points, received = (
    problem[name] for name in ("next_state", "labels", "points", "received")
)
(states, psk), (frames, steps, rx) = next_state.shape, received.shape
machine = trellis.fsm(psk, states, len(points), next_state.ravel().tolist(), labels.tolist())
source = blocks.vector_source_c(received.ravel())
decoder = trellis.viterbi_combined_cb(
    machine, steps, 0, 0, rx, points.ravel().tolist(), digital.TRELLIS_EUCLIDEAN
)
sink = blocks.vector_sink_b(1, frames * steps)
graph = gr.top_block()
graph.connect(source, decoder, sink)

for _ in sys.stdin:
    source.rewind()
    sink.reset()
    start = time.process_time()
    graph.run()
    print(time.process_time() - start, flush=True)
symbols = np.array(sink.data(), np.uint8).reshape(frames, steps)
np.savez(sys.argv[2], symbols=symbols, version=gr.version())
