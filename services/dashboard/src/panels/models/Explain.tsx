// Which model any prompt would go to, and why.
import { useQuery } from "@tanstack/react-query";
import { Signpost } from "lucide-react";
import type { FormEvent } from "react";
import { create } from "zustand";
import { call } from "../../api/client";
import { Button } from "../../ui/Button";
import { Checkbox, Field, Select, TextArea } from "../../ui/Form";
import { COMMAND_KEY } from "../../ui/Marks";
import { Card } from "../../ui/Page";
import { Empty, Problem } from "../../ui/States";
import { ChoiceView } from "./ChoiceView";
import { useOptions } from "./useOptions";

const PREFERENCES = ["cheapest", "balanced", "best"] as const;

// It outlasts a visit to a model's page. It stays out of the URL, which histories and proxies keep.
const usePrompt = create(() => ({ draft: "", prompt: "", times: 0 }));

export function Explain() {
  const { draft, prompt, times } = usePrompt();
  const [option, setOption] = useOptions();
  const preference = PREFERENCES.find((each) => each === option("prefer"));
  const request = {
    prompt,
    preference,
    local_only: option("local") !== "",
    wants_json: option("json") !== "",
    model: option("model"),
  };
  const { data, error, isFetching } = useQuery({
    queryKey: ["ExplainRoute", request, times],
    queryFn: ({ signal }) => call("ExplainRoute", request, signal),
    enabled: prompt !== "",
    meta: { fixed: true },
    gcTime: 0,
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    usePrompt.setState({ prompt: draft, times: times + 1 });
  }
  return (
    <>
      <form className="stack" onSubmit={submit}>
        <Field label="Prompt" hint={`No model is called, and nothing is stored. ${COMMAND_KEY}+Enter explains it.`}>
          <TextArea
            required
            value={draft}
            onChange={({ target }) => usePrompt.setState({ draft: target.value })}
            onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) => {
              if (key === "Enter" && (ctrlKey || metaKey)) currentTarget.form?.requestSubmit();
            }}
          />
        </Field>
        <div className="row wrap">
          <Select
            aria-label="Preference"
            value={preference ?? ""}
            onChange={({ target }) => setOption("prefer", target.value)}
          >
            <option value="">The server's preference</option>
            {PREFERENCES.map((each) => (
              <option key={each} value={each}>
                Prefer {each}
              </option>
            ))}
          </Select>
          <Checkbox
            checked={request.local_only}
            onChange={({ target }) => setOption("local", target.checked ? "1" : "")}
          >
            Local only
          </Checkbox>
          <Checkbox
            checked={request.wants_json}
            onChange={({ target }) => setOption("json", target.checked ? "1" : "")}
          >
            Wants JSON
          </Checkbox>
          {(data?.named || request.model || error) && (
            <Checkbox
              checked={request.model === "auto"}
              onChange={({ target }) => setOption("model", target.checked ? "auto" : "")}
            >
              Rank, though the settings name a model
            </Checkbox>
          )}
          <span className="grow" />
          <Button type="submit" look="primary" busy={isFetching}>
            Explain
          </Button>
        </div>
        <Problem error={error} />
        <span className="unseen" role="status">
          {data && `It would go to ${data.model}.`}
        </span>
      </form>
      {data && (
        <Card>
          <ChoiceView choice={data} />
        </Card>
      )}
      {!prompt && (
        <Empty icon={Signpost} title="See where a prompt would go">
          You get the router's pick for a new session, the runners-up, and each model that could not serve.
        </Empty>
      )}
    </>
  );
}
