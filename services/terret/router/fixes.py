"""What the user can do about a provider's failure."""

from terret.foundation import advice, wiring
from terret.foundation.settings.models import Provider
from terret.router.failures import Cause

_ENDINGS = {"ollama": "has no path", "gemini": "usually ends in /v1beta"}


def fix_for(cause: Cause, provider: Provider, address: str, model_id: str, added: bool, proxied: bool) -> str:
    """An `added` provider came through `terret models add`, and is not in the settings file."""
    match cause:
        case Cause.UNREACHABLE | Cause.SILENT:
            return (
                f"Check that its server is running at {address}, and the network{' and the proxy' if proxied else ''}."
            )
        case Cause.BAD_KEY | Cause.NO_KEY | Cause.BAD_SETTING if added:
            return "Add it again, corrected, with `terret models add --replace`."
        case Cause.BAD_KEY | Cause.NO_KEY:
            return _key_fix(provider)
        case Cause.BAD_SETTING:
            return f"Correct its settings. A changed variable needs {advice.restart()}."
        case Cause.NO_CREDIT:
            return "Add credit to the account, or choose another model."
        case Cause.WRONG_ADDRESS:
            ending = _ENDINGS.get(provider.dialect, "usually ends in /v1")
            return f"Check its base_url, {address}, which for this dialect {ending}."
        case Cause.UNTRUSTED:
            return "Check its base_url. For a private certificate authority, set its ca_file, or SSL_CERT_FILE."
        case Cause.NO_MODEL if provider.dialect == "ollama":
            return f"Pull {model_id} there, or choose one from `terret models list`."
        case Cause.NO_MODEL:
            return f"Check the id {model_id!r} against the provider's list, or choose another model."
        case Cause.NO_TOOLS:
            return "Set `tools = false` for this model in the settings, and it will use tools another way."
        case Cause.OVERFLOW:
            return "Start a new session, or choose a model with a larger context."
        case Cause.REFUSED:
            return "Check the provider's settings, or choose another model."
    return "Try again later, or choose another model."


def _key_fix(provider: Provider) -> str:
    if variable := provider.api_key_env:
        instead = "" if wiring.deployment() else f", or run `terret key {provider.name}`"
        return f"Set {variable} to a valid key and run {advice.restart()}{instead}."
    if provider.headers:
        return "Check this provider's headers, or set its api_key_env to the variable that holds a key."
    return "None was sent: set this provider's api_key_env to the variable that holds one."
