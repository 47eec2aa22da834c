// Another user's skill, to read before taking a copy.
import { CopyPlus } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { SharedBy, useMay } from "../../api/queries";
import { Action, LinkButton } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Select } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Facts, Page, Section } from "../../ui/Page";
import { ShareButton } from "../shared/ShareButton";
import { FileText } from "./FileText";
import { skillUrl } from "./links";
import style from "./Skills.module.css";
import { Labels } from "./Standing";

export function SharedSkill({ skill, detail }: { skill: Of<"Skill">; detail: Of<"SkillDetail"> }) {
  const { skill_id, digest, name, shared_by } = skill;
  const { content, namesakes, copy_id } = detail;
  const [, navigate] = useLocation();
  const [path, setPath] = useState("");
  const may = useMay("member");
  const copy = namesakes.find((each) => each.skill_id === copy_id);
  const replace = !copy && namesakes.length > 0;
  const take = async () => navigate(skillUrl((await call("TakeSkill", { skill_id, digest, replace })).skill_id));
  const replacing = {
    title: `Take it in place of ${name}?`,
    detail: "You already have a skill of this name. Your models will follow this one instead. Nothing is deleted.",
    verb: "Take it",
  };
  const badge = (
    <SharedBy value={shared_by}>
      <ShareButton kind="skill" id={skill_id} />
    </SharedBy>
  );
  return (
    <Page title={visible(name)} parent={["/shared", "Shared"]} actions={badge}>
      <div className="stack">
        <p className={style.lead}>{visible(skill.description)}</p>
        <p className="muted">
          {!copy
            ? "No model of yours is offered it until you take a copy, which then never changes by itself."
            : copy.digest === digest
              ? "Your copy is this version."
              : "Your copy differs from this version."}
        </p>
        <div className="row wrap">
          {may && copy?.digest !== digest && (
            <Action look="primary" icon={CopyPlus} ask={replace ? replacing : undefined} run={take}>
              {copy ? "Take this version" : "Take a copy"}
            </Action>
          )}
          {copy && <LinkButton href={skillUrl(copy_id)}>Show your copy</LinkButton>}
          <Labels skill={skill} />
        </div>
      </div>
      <Facts
        facts={[
          ["Version", <code key="">{digest.slice(0, 8)}</code>],
          ["Allowed tools", visible(content?.allowed_tools.join(", ") ?? "")],
          ["Changed", <Time key="" at={skill.updated_at} />],
        ]}
      />
      <Section title="Instructions" note="As a model would read them.">
        <Code text={content?.body ?? ""} language="markdown" wrap />
      </Section>
      {!!content?.files.length && (
        <Section title="Files">
          <Select aria-label="File" value={path} onChange={({ target }) => setPath(target.value)}>
            <option value="">Choose a file to read</option>
            {content.files.map((file) => (
              <option key={file} value={file}>
                {visible(file)}
              </option>
            ))}
          </Select>
          {path && <FileText version={{ skill: skill_id, version: digest }} path={path} />}
        </Section>
      )}
    </Page>
  );
}
