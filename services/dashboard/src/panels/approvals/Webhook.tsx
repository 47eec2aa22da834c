// Whether the team's chat hears of waiting requests, for an admin.
import { Webhook as Hook, Send } from "lucide-react";
import { useChange, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { plural } from "../../ui/format";
import { Status, Ticks, Time } from "../../ui/Marks";
import { Card, Facts, Section } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";

export function Webhook() {
  const test = useChange("TestWebhook");
  const send = (
    <Button icon={Send} busy={test.isPending} onClick={() => test.mutate({})}>
      Send a test
    </Button>
  );
  return (
    <Loaded query={useRead("GetWebhook", {})}>
      {({ on, host, problem, delivered_at, failed_at, unsent, next_try_at }) =>
        on ? (
          <Section title="Webhook" note="Tells your team's chat of requests that wait for approvers." actions={send}>
            <Card className="stack">
              <Status tone={problem ? "bad" : "good"}>{problem ? "Failing" : "On"}</Status>
              <Facts
                facts={[
                  ["Problem", problem && <Ticks text={problem} />],
                  ["Host", host],
                  ["Last delivered", delivered_at && <Time at={delivered_at} />],
                  ["Last failed", failed_at && <Time at={failed_at} />],
                  ["Unsent", plural(unsent, "request")],
                  ["Next try", next_try_at && <Time at={next_try_at} />],
                ]}
              />
            </Card>
            <Problem error={test.error} />
            <p role="status">{test.data && (test.data.problem ? "The test did not arrive." : "The test arrived.")}</p>
          </Section>
        ) : (
          <Empty icon={Hook} title="Tell your chat when a request waits">
            {problem} It takes an incoming hook of Slack, Mattermost or Discord.
          </Empty>
        )
      }
    </Loaded>
  );
}
