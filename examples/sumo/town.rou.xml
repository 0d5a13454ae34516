<routes>
  <vTypeDistribution id="mixed">
    <vType id="car" probability="0.9"/>
    <vType id="lorry" vClass="truck" probability="0.1"/>
  </vTypeDistribution>
  <flow id="through" type="mixed" from="motorway_1" to="motorway_4" period="exp(0.45)" departLane="free" departSpeed="avg"/>
  <flow id="to_town" type="mixed" from="motorway_1" to="to_school" period="exp(0.04)" departSpeed="avg"/>
  <flow id="joining" type="mixed" from="ramp" to="motorway_4" period="exp(0.08)" departSpeed="avg"/>
  <flow id="eastward" type="mixed" from="from_west" to="to_east" period="exp(0.07)" departSpeed="avg"/>
  <flow id="westward" type="mixed" from="from_east" to="to_west" period="exp(0.07)" departSpeed="avg"/>
  <flow id="farm" type="mixed" from="from_farm" to="to_harbour" period="exp(0.05)" departSpeed="avg"/>
  <flow id="school" type="mixed" from="from_school" to="to_farm" period="exp(0.05)" departSpeed="avg"/>
  <flow id="harbour" type="mixed" from="from_harbour" to="to_school" period="exp(0.05)" departSpeed="avg"/>
</routes>
