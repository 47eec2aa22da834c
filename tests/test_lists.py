"""No reply grows without bound: a list comes in pages, or something else limits its length."""

from terret.foundation.api import PUBLIC_RPCS
from terret.v1.options_pb2 import EFFECT_READS, OUTPUT_KIND_TABLE

# What limits each list that has no pages.
BOUNDS = {
    "ListAtlasTraits": "contracts/traits",
    "GetProbeSuite": "contracts/probes",
    "ListPresets": "the presets in the code",
    "GetSettings": "the settings in the code",
    "GetVenuePackages": "the venues in the code",
    "VerifyEdition": "one edition, of at most 200 models",
    "ListModels": "the catalog: at most 200 added providers, and 32 MB of listing from each",
    "GetScoreboard": "a row for each model and category",
    "ListOutcomes": "a row for each model, and the imports that a user may keep",
    "ListBackgroundCommands": "8 that run and 16 that have ended",
    "ListChecks": "the last 20",
    "SuggestCheckCommands": "the kinds of project that are known",
    "GetGitStatus": "2,000 files, and `more` says that there are others",
    "CheckFiles": "a row for each file in the request",
    "ResolveSkills": "a row for each name in the request",
    "ExportSkill": "the files of one skill",
    "SearchLibrary": "its `limit`",
    "SearchMemories": "its `limit`",
    "SearchSkills": "its `limit`",
}
LISTS = [
    rpc
    for rpc in PUBLIC_RPCS
    if rpc.action.effect == EFFECT_READS and (rpc.name.startswith("List") or rpc.action.output == OUTPUT_KIND_TABLE)
]


def is_paged(rpc):
    asked, given = set(rpc.request.DESCRIPTOR.fields_by_name), set(rpc.response.DESCRIPTOR.fields_by_name)
    return ({"limit", "cursor"} <= asked and "next_cursor" in given) or ("after_seq" in asked and "more" in given)


def test_every_list_is_paged_or_has_a_stated_bound():
    assert {rpc.name for rpc in LISTS if not is_paged(rpc)} == set(BOUNDS)
