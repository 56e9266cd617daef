"""GNU Radio's side of sttc_speed.py, which runs it under the Python that has GNU Radio.

Arguments: a problem (.npz) to read, and an answer (.npz) to write.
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

seconds = []
for _ in range(int(problem["repeats"])):
    source.rewind()
    sink.reset()
    start = time.process_time()
    graph.run()
    seconds.append(time.process_time() - start)
symbols = np.array(sink.data(), np.uint8).reshape(frames, steps)
np.savez(sys.argv[2], symbols=symbols, seconds=seconds, version=gr.version())
