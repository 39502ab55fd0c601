"""Language models and speech beside llama.cpp and CTranslate2: `./dev bench generation`."""

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPEECH_MODEL = "openai/whisper-tiny"
