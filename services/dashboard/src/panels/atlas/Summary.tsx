import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { driftOf, isExpired, modelOf, useProfiles } from "./traits";

export default function Summary() {
  return (
    <Loaded query={useProfiles({ category: "" })}>
      {({ profiles }) => (
        <Figures
          figures={[
            ["Measured", count(new Set(profiles.map(modelOf)).size)],
            ["Strong traits", count(profiles.filter((each) => each.support === "strong" && !isExpired(each)).length)],
            ["Drifted", count(profiles.filter(driftOf).length)],
            ["Expired", count(profiles.filter(isExpired).length)],
          ]}
        />
      )}
    </Loaded>
  );
}
