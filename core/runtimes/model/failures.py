"""This turns a model API's error into words that say what to do."""

import re

from core.config import ModelConfig
from core.runtimes.model.client import host_of
from core.runtimes.protocol import RunFailure


class ImagesRefused(RunFailure):
    pass


def explain(error: Exception, config: ModelConfig, key: str, other_secrets: tuple[str, ...] = ()) -> RunFailure:
    from pydantic_ai import exceptions as errors

    host, variable, said = host_of(config), config.api_key_env, _server_said(error, (key, *other_secrets))
    status = f" (HTTP {error.status_code})" if isinstance(error, errors.ModelHTTPError) else ""
    match error:
        case errors.ModelHTTPError(status_code=403) if not isinstance(error, errors.ModelQuotaExceededError):
            fix = f"Check what {variable} may use" if variable else "If it needs an API key, add api_key_env"
            advice = f"{host} refused the request{status}. {fix}."
        case errors.ModelAuthenticationError() if variable:
            # Without the server's words, which tend to quote part of the key.
            return RunFailure(f"{host} refused the API key{status}. Check {variable}, and restart.")
        case errors.ModelAuthenticationError():
            return RunFailure(f"{host} wants an API key{status}. Add api_key_env to the runtime in beckon.toml.")
        case errors.ModelQuotaExceededError():
            advice = f"The account at {host} is out of credit or quota. Top it up, then try again."
        case errors.ModelRateLimitError():
            advice = f"The rate limit at {host} was reached. Try again shortly, or lower the runtime's max_runs."
        case errors.ModelNotFoundError():
            advice = f'{host} has no model "{config.model}". Check the runtime\'s model and base_url.'
        # pydantic-ai does not know the words that llama.cpp uses.
        case _ if isinstance(error, errors.ModelContextWindowExceededError) or "context size" in said:
            advice = "This is too long for the model's context. Start a new thread, or use a larger model."
        case errors.ModelConnectionError(phase="connect"):
            advice = f"{host} cannot be reached. Check that the model server is up, and the runtime's base_url."
        case errors.ModelConnectionError():
            advice = f"The connection to {host} broke before the answer was complete. Try again."
        case errors.ModelServerError() | errors.ModelUnavailableError():
            advice = f"The model server at {host} is in trouble{status}. Try again in a while."
        case errors.ModelRequestRejectedError():
            advice = f"{host} rejected the request{status}. Check the runtime's settings."
        case errors.ToolRetriesExceeded():
            advice = "The model kept making tool calls that could not be read. Try again, or use a larger model."
        case _:
            cause = status or f" ({type(error).__name__})"
            advice = f"{host} gave no usable answer{cause}. Try again, or check its provider, base_url and stream."
    failure = ImagesRefused if re.search("image|multimodal|vision", said, re.IGNORECASE) else RunFailure
    return failure(f"{advice} It said: {said}" if said else advice)


def _server_said(error: Exception, secrets: tuple[str, ...]) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    if not isinstance(body, str) or body.lstrip().startswith("<"):
        return ""
    for secret in filter(None, secrets):
        body = body.replace(secret, "[key]")
    return " ".join(body.split())[:300]
