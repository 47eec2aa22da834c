import { useRead } from "../../api/queries";
import { money, words } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  return (
    <Loaded query={useRead("GetSettings", {})}>
      {({ settings }) => {
        const value = (key: string) => settings.find((setting) => setting.key === key)?.value ?? "";
        const budget = value("budget.daily_usd");
        return (
          <Figures
            figures={[
              ["Routing", value("routing.model") === "auto" ? words(value("routing.preference")) : "One model"],
              ["Daily budget", budget ? money(Number(budget)) : "None"],
              ["Cloud models", value("privacy.local_only") === "true" ? "Off" : "Allowed"],
            ]}
          />
        );
      }}
    </Loaded>
  );
}
