// Points transformers.js at the model that export_onnx.py wrote, and at nothing else.

import { env } from "@huggingface/transformers";

env.allowRemoteModels = false;
env.localModelPath = process.env.MODELS;

export const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const OPTIONS = { dtype: "fp32", session_options: { intraOpNumThreads: 1 } };
